/** What the doctor found. A warning is for what the agent can work with, but that is seldom meant. */
export interface Finding {
  status: "ok" | "skipped" | "warning" | "problem";
  message: string;
  /** For a warning or a problem. */
  fix?: string;
}

/** Each finding, with the name of its check. */
export type CheckUp = (Finding & { check: string })[];
