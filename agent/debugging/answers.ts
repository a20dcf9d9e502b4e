import { FAILURE_TEXT_MAX } from "../../core/model/failure.ts";
import { type Checked, FINDINGS_MAX } from "../../core/protocol/messages.ts";
import type { DoctorOptions } from "../doctor/examine.ts";
import type { RecentLog } from "./recent-log.ts";

/** How the agent answers `dunlin node logs` and `dunlin node doctor`. */
export interface Debugging {
  log?: Pick<RecentLog, "read">;
  checkUp(): Promise<Checked[]>;
}

/** Those who ask during a check-up share it. */
export function checkUpWith(current: () => DoctorOptions): Debugging["checkUp"] {
  let underWay: Promise<Checked[]> | undefined;
  const checkUp = async (): Promise<Checked[]> => {
    const { examine } = await import("../doctor/examine.ts");
    return (await examine(current())).slice(0, FINDINGS_MAX).map(([check, finding]) => ({
      check,
      status: finding.status,
      message: finding.message.slice(0, FAILURE_TEXT_MAX),
      fix: "fix" in finding ? finding.fix.slice(0, FAILURE_TEXT_MAX) : undefined,
    }));
  };
  return () => {
    underWay ??= checkUp().finally(() => {
      underWay = undefined;
    });
    return underWay;
  };
}
