/** A file's permissions as job files and the API write them, such as `0644`. */
export const FILE_MODE: RegExp = /^0[0-7]{3}$/;

export function formatMode(mode: number): string {
  return mode.toString(8).padStart(4, "0");
}
