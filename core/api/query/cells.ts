import type { SqlValue } from "../../model/task/engines/sql.ts";

/** A value as a table shows it. A BLOB is written as an SQL literal. */
export function cellText(value: SqlValue): string {
  if (value === null) return "NULL";
  if (typeof value !== "object") return String(value);
  if ("Integer" in value) return value.Integer;
  if ("Real" in value) return value.Real;
  const hex = Array.from(atob(value.Blob), (byte) =>
    byte.charCodeAt(0).toString(16).padStart(2, "0"),
  );
  return `x'${hex.join("")}'`;
}

export function isNumber(value: SqlValue): boolean {
  if (typeof value !== "object") return typeof value === "number";
  return value !== null && !("Blob" in value);
}
