import { X509Certificate } from "node:crypto";
import type { JoinToken } from "../../core/protocol/join-token.ts";
import { fingerprintOf, keyIdOf } from "../../core/protocol/keys.ts";
import { idOf, isFromOtherBoard, rejoinHint } from "../link/identity-files.ts";
import type { Enrolment } from "./enrolment.ts";
import { type Finding, formatInstant, ok, problem, skipped, warning } from "./finding.ts";

export interface CertificateContext {
  directory: string;
  token: JoinToken | undefined;
  board: string | undefined;
  /** The orchestrator's time if it is known, since only servers check the certificate. */
  nowMs: number;
}

export function checkCertificate(
  enrolment: Enrolment,
  { directory, token, board, nowMs }: CertificateContext,
): Finding {
  if (enrolment.state === "unreadable") return enrolment.finding;
  if (enrolment.state === "none") {
    if (token) return skipped("The device gets one when it joins");
    return problem(
      `No agent has joined a fleet from ${directory}`,
      "Give the agent's --data-dir, or --join with a token from `dunlin join-token`.",
    );
  }

  const { name, keyId, ca, cert } = enrolment.membership;
  if (token && token.caFingerprint !== fingerprintOf(ca)) {
    return problem(
      `${name} belongs to another fleet than the token's`,
      `Leave out --join, or delete ${directory} to make it a new node of that fleet.`,
    );
  }
  if (enrolment.isMarkedAsCopy || isFromOtherBoard(enrolment.membership, board)) {
    return warning(
      `${directory} is a copy of the directory of ${name}, so its agent joins as a new node`,
      "Start the agent, and then admit it with `dunlin node approve`.",
    );
  }
  if (idOf(enrolment.key) !== keyId)
    return problem(`The key of ${name} is missing or damaged`, rejoinHint(directory, name));
  const certificate = new X509Certificate(cert);
  if (keyIdOf(certificate.publicKey) !== keyId) {
    const message = `The certificate of ${name} is for another key`;
    return problem(message, rejoinHint(directory, name));
  }

  const endMs = Date.parse(certificate.validTo);
  if (nowMs <= endMs) return ok(`${name} has one that is good until ${formatInstant(endMs)}`);
  return problem(
    `The certificate of ${name} expired at ${formatInstant(endMs)}`,
    "Start the agent, which renews it on reaching the orchestrator. If it is running, its log says why it can't.",
  );
}
