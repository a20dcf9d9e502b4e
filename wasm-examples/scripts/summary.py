"""Prints the count, minimum, mean and maximum of each sensor in a directory's CSV files."""

import csv
import sys
from pathlib import Path

sensors = {}
for path in sorted(Path(sys.argv[1] if len(sys.argv) > 1 else "/inputs").glob("*.csv")):
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.reader(file)
        names = next(rows, ["sensor", "value"])
        sensor_at, value_at = names.index("sensor"), names.index("value")
        for row in filter(None, rows):
            value = float(row[value_at])
            sensor = sensors.setdefault(row[sensor_at], [0, 0.0, value, value])
            sensor[0] += 1
            sensor[1] += value
            if value < sensor[2]:
                sensor[2] = value
            if value > sensor[3]:
                sensor[3] = value

for name, (count, total, low, high) in sensors.items():
    print(f"{name}: {count} readings, min {low:.2f}, mean {total / count:.2f}, max {high:.2f}")
