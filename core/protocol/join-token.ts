import { invalid } from "../base/errors.ts";

export interface JoinToken {
  /** The orchestrator's HTTPS address for agents. */
  url: string;
  caFingerprint: string;
  secret: string;
}

const TOKEN = /^dunlin1\.([\w-]+)\.([\w-]{43})\.([\w-]{32})$/;

export function formatJoinToken({ url, caFingerprint, secret }: JoinToken): string {
  return ["dunlin1", Buffer.from(url).toString("base64url"), caFingerprint, secret].join(".");
}

export function parseJoinToken(text: string): JoinToken {
  const [, address = "", caFingerprint, secret] = TOKEN.exec(text.replace(/\s+/g, "")) ?? [];
  const url = Buffer.from(address, "base64url").toString();
  if (text.trim().startsWith("dunlin_"))
    throw invalid("That is an API token, not a join token", "Get one with `dunlin join-token`.");
  if (!caFingerprint || !secret || !url.startsWith("https://") || !URL.canParse(url)) {
    throw invalid(
      "The join token is not whole",
      "Copy all of what `dunlin join-token` prints; it starts with dunlin1.",
    );
  }
  return { url, caFingerprint, secret };
}
