export enum Unit {
  Celsius = "°C",
  Percent = "%",
}

export interface Reading {
  sensor: string;
  value: number;
  unit: Unit;
}
