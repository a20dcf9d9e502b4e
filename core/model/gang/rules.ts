export const CLEAN_UPS = ["Stop", "Wait"] as const;

/** What a job may say of its gang, and a framework has defaults for. */
export interface GangRules {
  MinAvailable: number;
  /** Members may join and leave while it runs. */
  Elastic: boolean;
  /** A label that has the same value on all of its nodes. */
  Within?: string;
  StartTimeout: string;
  /** How often one member is restarted after a failure. */
  Restarts: number;
  /** `All`, `Any`, or the role whose members must complete. */
  Success: string;
  /** What becomes of the members that still run after the success. */
  CleanUp: (typeof CLEAN_UPS)[number];
}
