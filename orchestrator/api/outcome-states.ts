export const WORST_FIRST = [
  "Failed",
  "Skipped",
  "Stopped",
  "Waiting",
  "Running",
  "Completed",
] as const;
