import { RunError } from "../../../../core/base/failure.ts";
import { formatBytes } from "../../../../core/base/units.ts";
import { REPORT_BYTES_MAX } from "../../handler-protocol.ts";
import { callHost } from "./stdio.ts";

/** The runner's end of `handler-protocol.ts`. It returns the agent's reply in UTF-8. */
export function exchange(sent: string, waitMs?: number): Buffer {
  const bytes = Buffer.from(sent);
  if (bytes.length > REPORT_BYTES_MAX)
    throw new RunError(
      "OutputLimit",
      `The handler sent more than ${formatBytes(REPORT_BYTES_MAX)} at once`,
      "Emit less in one call.",
    );
  return callHost({ op: "exchange", waitMs }, bytes).bytes as Buffer;
}
