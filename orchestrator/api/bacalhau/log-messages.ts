import { StringDecoder } from "node:string_decoder";
import type { ErrorBody } from "../../../core/api/replies/index.ts";
import type { Logger } from "../../../core/platform/logger.ts";
import { errorResponse } from "../../http/errors.ts";
import type { LogPiece } from "../logs/log-reader.ts";

/** Formats a log as websocket messages for Bacalhau's clients, which show an error only if it is a message. */
export async function* logMessages(
  pieces: AsyncIterable<LogPiece>,
  logger: Logger,
): AsyncGenerator<string> {
  try {
    for await (const value of textOf(pieces)) if (value.Line) yield JSON.stringify({ value });
  } catch (thrown) {
    const { Message, Hint } = (await errorResponse(thrown, logger).json()) as ErrorBody;
    yield JSON.stringify({ error: `${Message}. ${Hint}` });
  }
}

/** A character may be split between two pieces of one stream, with the other stream in between. */
async function* textOf(
  pieces: AsyncIterable<LogPiece>,
): AsyncGenerator<{ Type: number; Line: string }> {
  const streams = new Map<string, { Type: number; decoder: StringDecoder }>();
  for await (const { source, type, bytes } of pieces) {
    const key = `${source} ${type}`;
    const stream = streams.get(key) ?? { Type: type, decoder: new StringDecoder() };
    streams.set(key, stream);
    yield { Type: type, Line: stream.decoder.write(Buffer.from(bytes)) };
  }
  for (const { Type, decoder } of streams.values()) yield { Type, Line: decoder.end() };
}
