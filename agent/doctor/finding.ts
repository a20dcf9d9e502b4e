import type { Finding } from "../../core/model/finding.ts";

export type { Finding };

const withFix =
  (status: Finding["status"]) =>
  (message: string, fix: string): Finding => ({ status, message, fix });

export const ok = (message: string): Finding => ({ status: "ok", message });
export const skipped = (message: string): Finding => ({ status: "skipped", message });
export const warning = withFix("warning");
export const problem = withFix("problem");

export function formatInstant(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}
