import { join } from "node:path";
import { causeOf } from "../../core/base/errors.ts";
import {
  hasMembershipFile,
  type Membership,
  readIdentityFiles,
  rejoinHint,
} from "../link/identity-files.ts";
import { MEMBERSHIP_FILE } from "../store/layout.ts";
import { type Finding, problem } from "./finding.ts";

/** The state of the identity files in the agent's directory. */
export type Enrolment =
  | { state: "none" }
  | { state: "unreadable"; finding: Finding }
  | { state: "joined"; membership: Membership; key: string | undefined; isMarkedAsCopy: boolean };

/** Reads the identity files. Unlike the agent, the doctor never enrols or marks a copy. */
export async function readEnrolment(directory: string): Promise<Enrolment> {
  try {
    const { membership, key, originKey } = await readIdentityFiles(directory);
    if (!membership && !hasMembershipFile(directory)) return { state: "none" };
    if (membership)
      return { state: "joined", membership, key, isMarkedAsCopy: originKey !== undefined };
    const message = `${join(directory, MEMBERSHIP_FILE)} is damaged`;
    return { state: "unreadable", finding: problem(message, rejoinHint(directory)) };
  } catch (error) {
    const message = `The files in ${directory} can't be read (${causeOf(error)})`;
    const fix = "Run this as the agent's user, with the agent's --data-dir.";
    return { state: "unreadable", finding: problem(message, fix) };
  }
}
