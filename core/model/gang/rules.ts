export const CLEAN_UPS = ["Stop", "Wait"] as const;

/** A gang's settings, some of which a framework has defaults for. */
export interface GangRules {
  MinAvailable: number;
  /** Members may join and leave while the gang runs. */
  Elastic: boolean;
  /** A label that must have the same value on all of the gang's nodes. */
  Within?: string;
  StartTimeout: string;
  /** How often one member is restarted after a failure. */
  Restarts: number;
  /** `All`, `Any`, or the role whose members must complete. */
  Success: string;
  /** What becomes of the members that still run after the success. */
  CleanUp: (typeof CLEAN_UPS)[number];
}
