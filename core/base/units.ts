import { invalid } from "./errors.ts";
import { quote } from "./messages.ts";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

/** The disk space that a file or directory takes even when it is empty. */
export const ENTRY_COST_BYTES = 4 * KiB;

/** Reads `500m` or `1.5` as cores, cut to millicores. */
export function parseCpu(text: string): number {
  const [, amount, milli] = /^(\d{1,9}(?:\.\d*)?|\.\d+)(m?)$/.exec(compactAmount(text)) ?? [];
  const millicores = Math.floor(milli ? Number(amount) : Number(amount) * 1000 + 1e-6);
  if (Number.isNaN(millicores) || (millicores === 0 && Number(amount) > 0)) {
    throw invalid(
      `${quote(text)} is not an amount of CPU`,
      "Write cores like 2 or 0.5, or millicores like 500m.",
    );
  }
  return millicores / 1000;
}

/** Reads `128MiB` (powers of 1024) or `1GB` (powers of 1000) as bytes. */
export function parseBytes(text: string): number {
  const [, amount, prefix, binary] =
    /^(\d+(?:\.\d*)?|\.\d+)(?:([kmgtpe])(i?))?b?$/.exec(compactAmount(text)) ?? [];
  const power = prefix ? "kmgtpe".indexOf(prefix) + 1 : 0;
  const bytes = Math.round(Number(amount) * (binary ? 1024 : 1000) ** power);
  if (!Number.isSafeInteger(bytes)) {
    throw invalid(`${quote(text)} is not a size`, "Write it like 128MiB, 500MB or 1.5GiB.");
  }
  return bytes;
}

/**
 * Rewrites `1,5 Gi` as `1.5Gi`. A space inside a number stays, so that `1 30m` is not read as `130m`.
 * @throws if a comma may mark either decimals or thousands.
 */
export function tidyAmount(text: string): string {
  const tidy = text.replace(/[ \t\u00a0\u202f]+/g, " ").replace(/(?<![\d.,]) | (?![\d.,])/g, "");
  if (/(?<![\d.])[1-9]\d{0,2},\d{3}(?!\d)/.test(tidy)) {
    throw invalid(
      `The comma in ${quote(text)} may mark decimals or thousands`,
      "Write decimals with a point, like 1.5, and thousands with no mark, like 1500.",
    );
  }
  return withoutExponent(tidy.replace(/(?<=\d),(?=\d)/g, "."));
}

/** Programs that write JSON may spell a number like `5.12e+08`. */
export function withoutExponent(text: string): string {
  return /^\d+(\.\d+)?e[+-]\d{1,2}$/i.test(text) ? String(Number(text)) : text;
}

export function compactAmount(text: string): string {
  // Every job has its amounts read many times, and nearly all are plain.
  return (/^\d+[a-z]*$/i.test(text) ? text : tidyAmount(text)).toLowerCase();
}

export function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function formatPercent(ratio: number): string {
  return ratio > 0 && ratio < 0.005 ? "<1%" : `${Math.round(ratio * 100)}%`;
}

export function formatRate(perSecond: number): string {
  return `${Number(perSecond.toPrecision(3))}/s`;
}
