import type { CheckUp } from "../model/finding.ts";
import type { CheckUpReply } from "./replies/index.ts";

export function checkUpView(findings: CheckUp): CheckUpReply["Items"] {
  return findings.map(({ check, status, message, fix }) => ({
    Check: check,
    Status: status,
    Message: message,
    Fix: fix,
  }));
}
