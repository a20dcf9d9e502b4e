/** The result of one of the doctor's checks. A warning is for a setup that works but is seldom intended. */
export interface Finding {
  status: "ok" | "skipped" | "warning" | "problem";
  message: string;
  /** How to fix a warning or a problem. */
  fix?: string;
}

/** Each finding, with the name of its check. */
export type CheckUp = (Finding & { check: string })[];
