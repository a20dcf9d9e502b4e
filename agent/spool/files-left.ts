import { groupBy } from "../../core/base/group-by.ts";
import { listSome, shortened } from "../../core/base/messages.ts";

const NAMES_SHOWN_MAX = 3;
const TEXT_LENGTH_MAX = 1500;

/** Why a file stays in its spool. */
export interface Reason {
  /** Completes "Not deleted, since …". */
  text: string;
  /** The cause goes away by itself, so nobody needs to act. */
  isRoutine?: boolean;
}

export interface FileLeft {
  path: string;
  reason: Reason;
}

/** One sentence for each reason, or nothing if no file is left. */
export function describeFilesLeft(files: readonly FileLeft[]): string | undefined {
  const sentences = [...groupBy(files, ({ reason }) => reason.text)].map(([text, alike]) => {
    const paths = listSome(
      alike.map(({ path }) => path),
      NAMES_SHOWN_MAX,
    );
    return `Not deleted, since ${text}: ${paths}.`;
  });
  return joinSentences(...sentences);
}

/** Joins the sentences that are present, and shortens the text to fit a report. */
export function joinSentences(...sentences: (string | undefined)[]): string | undefined {
  return shortened(sentences.filter(Boolean).join(" "), TEXT_LENGTH_MAX) || undefined;
}
