/** Parses `90s`, `15m`, `1h30m` or `7d`. Returns NaN for anything else. */
export function secondsIn(duration: string): f64 {
  let seconds: f64 = 0;
  let digits = "";
  for (let at = 0; at < duration.length; at++) {
    const character = duration.charAt(at);
    if ("0123456789".includes(character)) {
      digits += character;
      continue;
    }
    seconds += f64.parse(digits) * secondsPer(character);
    digits = "";
  }
  return duration === "" || digits !== "" ? f64.NaN : seconds;
}

function secondsPer(unit: string): f64 {
  if (unit === "s") return 1;
  if (unit === "m") return 60;
  if (unit === "h") return 3600;
  return unit === "d" ? 86400 : f64.NaN;
}
