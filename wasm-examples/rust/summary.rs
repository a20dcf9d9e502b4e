// Prints what scripts/summary.js prints, for the CSV file in its first argument.
use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader};

struct Sensor {
    name: String,
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("Name a CSV file")?;
    let mut file = BufReader::with_capacity(65_536, File::open(path)?);
    let mut line = String::new();
    file.read_line(&mut line)?;
    let column = |wanted| {
        let mut names = line.trim_start_matches('\u{feff}').split(',');
        names.position(|name| name.trim() == wanted).ok_or("It needs the columns sensor and value")
    };
    let (sensor_at, value_at) = (column("sensor")?, column("value")?);

    let mut sensors: Vec<Sensor> = Vec::new();
    let mut places: HashMap<String, usize> = HashMap::new();
    loop {
        line.clear();
        if file.read_line(&mut line)? == 0 {
            break;
        }
        if line.trim().is_empty() {
            continue;
        }
        let cell = |at| line.trim_end().split(',').nth(at).ok_or("A line has too few cells");
        let (name, value) = (cell(sensor_at)?, cell(value_at)?.parse::<f64>()?);
        let place = places.get(name).copied().unwrap_or(sensors.len());
        if place == sensors.len() {
            places.insert(name.to_owned(), place);
            sensors.push(Sensor { name: name.to_owned(), count: 0, sum: 0.0, min: value, max: value });
        }
        let sensor = &mut sensors[place];
        sensor.count += 1;
        sensor.sum += value;
        sensor.min = sensor.min.min(value);
        sensor.max = sensor.max.max(value);
    }
    for Sensor { name, count, sum, min, max } in sensors {
        let mean = sum / count as f64;
        println!("{name}: {count} readings, min {min:.2}, mean {mean:.2}, max {max:.2}");
    }
    Ok(())
}
