import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import type { CheckUp } from "../../core/model/finding.ts";
import { FINDINGS_MAX } from "../../core/protocol/messages.ts";
import type { DoctorOptions } from "../doctor/examine.ts";
import type { RecentLog } from "./recent-log.ts";

/** How the agent answers `dunlin node logs` and `dunlin node doctor`. */
export interface Debugging {
  log?: Pick<RecentLog, "read">;
  checkUp(): Promise<CheckUp>;
}

/** Concurrent callers share one check-up. */
export function sharedCheckUp(options: DoctorOptions): Debugging["checkUp"] {
  let running: Promise<CheckUp> | undefined;
  const checkUp = async (): Promise<CheckUp> => {
    const { examine } = await import("../doctor/examine.ts");
    return (await examine(options)).slice(0, FINDINGS_MAX).map((finding) => ({
      ...finding,
      message: finding.message.slice(0, FAILURE_TEXT_MAX),
      fix: finding.fix?.slice(0, FAILURE_TEXT_MAX),
    }));
  };
  return () => {
    running ??= checkUp().finally(() => {
      running = undefined;
    });
    return running;
  };
}
