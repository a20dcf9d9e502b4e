import type { Finding } from "../../core/model/finding.ts";

export type { Finding };

export const ok = (message: string): Finding => ({ status: "ok", message });
export const skipped = (message: string): Finding => ({ status: "skipped", message });
export const warning = (message: string, fix: string): Finding => ({
  status: "warning",
  message,
  fix,
});
export const problem = (message: string, fix: string): Finding => ({
  status: "problem",
  message,
  fix,
});

export function formatInstant(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}
