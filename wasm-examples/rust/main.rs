//! Prints the readings of a CSV file whose last column is above a threshold.
use std::io::{BufRead, BufReader};
use std::{env, error::Error, fs::File};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("give the CSV file's path")?;
    let threshold: f64 = env::var("THRESHOLD")?.parse()?;
    for line in BufReader::new(File::open(path)?).lines() {
        let line = line?;
        let value = line.rsplit(',').next().and_then(|cell| cell.trim().parse::<f64>().ok());
        if value.map_or(false, |value| value > threshold) {
            println!("{}", line);
        }
    }
    Ok(())
}
