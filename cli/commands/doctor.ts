import { join } from "node:path";
import { examine } from "../../agent/doctor/examine.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { parseJoinToken } from "../../core/protocol/enrolment.ts";
import type { AgentFlags, ClientFlags } from "../options.ts";
import { printData } from "../terminal/output.ts";
import { print, sentence } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

interface DoctorFlags extends AgentFlags, Pick<ClientFlags, "output"> {
  join?: string;
  broker?: string;
  timeout: number;
}

export async function doctor(flags: DoctorFlags): Promise<void> {
  const results = await examine({
    clock: systemClock,
    directory: join(flags.dataDir, "agent"),
    secretsDirectory: flags.dataDir,
    token: flags.join ? parseJoinToken(flags.join) : undefined,
    brokerUrl: flags.broker,
    allowedPaths: flags.allowPath,
    dockerSockets: flags.dockerHost,
    env: process.env,
    patienceMs: flags.timeout,
  });
  const items = results.map(([check, finding]) => ({
    Check: check,
    Status: finding.status,
    Message: sentence(finding.message),
    Fix: "fix" in finding ? finding.fix : undefined,
  }));
  const rows = items.flatMap(({ Check, Status, Message, Fix }) => [
    [Status, Check, Message],
    ...(Fix ? [["", "", `Fix: ${Fix}`]] : []),
  ]);
  if (flags.output !== "table") printData(flags, items);
  else print(...table(rows));
  if (items.some(({ Status }) => Status === "problem")) process.exitCode = 1;
}
