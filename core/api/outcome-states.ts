export const WORST_FIRST = [
  "Failed",
  "Offline",
  "Skipped",
  "Stopped",
  "Waiting",
  "Running",
  "Completed",
] as const;
