import type { CheckUp } from "../../core/model/finding.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { JoinToken } from "../../core/protocol/join-token.ts";
import { DIRECT, type Outbound } from "../../core/remote/outbound.ts";
import { readBoardId } from "../fingerprint/board.ts";
import { SystemFiles } from "../fingerprint/system-files.ts";
import type { Addresses } from "../link/identity.ts";
import { checkBroker } from "./broker.ts";
import { checkCertificate } from "./certificate.ts";
import { checkCgroups } from "./cgroups.ts";
import { checkClock } from "./clock.ts";
import { checkDisk } from "./disk.ts";
import { checkDocker } from "./docker.ts";
import { readEnrolment } from "./enrolment.ts";
import { skipped } from "./finding.ts";
import { checkLimits } from "./limits.ts";
import { type Contact, checkMembership, checkOrchestrator } from "./orchestrator.ts";
import { checkAllowedPath } from "./paths.ts";

export interface DoctorOptions {
  clock: Clock;
  directory: string;
  secretsDirectory: string;
  token?: JoinToken;
  /** Overrides the addresses that the device learns when it joins. */
  addresses?: Addresses;
  outbound?: Outbound;
  allowedPaths: string[];
  dockerSockets?: string[];
  env: NodeJS.ProcessEnv;
  /** How long each server may take. */
  timeoutMs: number;
  /** Where /proc and /sys are. */
  systemRoot?: string;
}

/** Checks a device without changing it or disturbing a running agent. */
export async function examine(options: DoctorOptions): Promise<CheckUp> {
  const { directory, secretsDirectory, allowedPaths, dockerSockets, env } = options;
  const files = new SystemFiles(options.systemRoot);
  const [link, disk, paths, docker, limits] = await Promise.all([
    examineLink(options, files),
    checkDisk(directory),
    Promise.all(allowedPaths.map((grant) => checkAllowedPath(grant, secretsDirectory))),
    checkDocker(dockerSockets, env, options.timeoutMs),
    checkLimits(files),
  ]);
  return [
    ...link,
    { check: "disk", ...disk },
    ...paths.map((finding) => ({ check: "path", ...finding })),
    { check: "docker", ...docker.finding },
    { check: "cgroups", ...(await checkCgroups(files, docker.daemon)) },
    { check: "limits", ...limits },
  ];
}

async function examineLink(options: DoctorOptions, files: SystemFiles): Promise<CheckUp> {
  const { clock, directory, token, addresses, outbound = DIRECT } = options;
  const route = { outbound, timeoutMs: options.timeoutMs };
  const enrolment = await readEnrolment(directory);
  const { membership, key } = enrolment.state === "joined" ? enrolment : {};
  const fleet = membership ? { url: membership.httpsUrl, ca: membership.ca } : token;
  const httpsUrl = addresses?.httpsUrls?.[0] ?? fleet?.url ?? "";
  const contact: Contact = fleet
    ? await checkOrchestrator({ ...fleet, url: httpsUrl }, clock, route)
    : { finding: skipped("Its address is not known") };

  const nowMs = clock.wallMs() - (contact.skewMs ?? 0);
  const board = await readBoardId(files);
  const certificate = checkCertificate(enrolment, { directory, token, board, nowMs });

  // A certificate that is known to be bad is not sent, so that one fault gives one problem.
  const own = certificate.status === "ok" && membership && key && { cert: membership.cert, key };
  const [url, ca] = [addresses?.brokerUrl ?? membership?.brokerUrl, membership?.ca ?? contact.ca];
  let broker = skipped("Its address is learned at joining. To try it now, give --broker");
  if (url && ca) broker = await checkBroker(url, { ca, ...(own || {}) }, clock, route);
  else if (url) broker = skipped("The fleet's CA is not known");

  const refusal =
    own && contact.ca
      ? await checkMembership(
          { url: httpsUrl, name: membership.name, credentials: { ...own, ca: contact.ca } },
          route,
        )
      : undefined;

  return [
    { check: "clock", ...checkClock(clock.wallMs(), contact.skewMs) },
    { check: "orchestrator", ...contact.finding },
    { check: "broker", ...broker },
    { check: "certificate", ...(refusal ?? certificate) },
  ];
}
