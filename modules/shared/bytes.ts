export const NEWLINE: u8 = 10;

/** The address of the first newline from `from` on, or `end`. */
export function nextNewline(from: usize, end: usize): usize {
  let at = from;
  while (at < end && load<u8>(at) !== NEWLINE) at++;
  return at;
}

/** The address after the last newline before `end`, or `from`. */
export function afterLastNewline(from: usize, end: usize): usize {
  let at = end;
  while (at > from && load<u8>(at - 1) !== NEWLINE) at--;
  return at;
}

export function countNewlines(from: usize, end: usize): i64 {
  let count: i64 = 0;
  for (let at = from; at < end; at++) count += i64(load<u8>(at) === NEWLINE);
  return count;
}

export function utf8(text: string): Uint8Array {
  return Uint8Array.wrap(String.UTF8.encode(text));
}
