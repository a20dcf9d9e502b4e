import { RunError } from "../../../../core/base/failure.ts";
import { formatBytes } from "../../../../core/base/units.ts";
import { REPORT_BYTES_MAX } from "../../handler-protocol.ts";
import type { Clocks } from "../wasip1/clocks.ts";
import { callHost } from "./stdio.ts";

/** The runner's end of `handler-protocol.ts`. It returns the agent's reply in UTF-8. */
export function exchange(clocks: Clocks, sent: string | Uint8Array, waitMs?: number): Buffer {
  const bytes = Buffer.from(sent);
  if (bytes.length > REPORT_BYTES_MAX)
    throw new RunError(
      "OutputLimit",
      `The handler sent more than ${formatBytes(REPORT_BYTES_MAX)} at once`,
      "Emit less in one call.",
    );
  const reply = callHost({ op: "exchange", waitMs }, bytes);
  clocks.wallMs = reply.head.wallMs;
  return reply.bytes as Buffer;
}
