import type { ServerResponse } from "node:http";
import type { Env, Hono } from "hono";
import type { ErrorBody } from "../../core/api/error-body.ts";
import { codeOf, DunlinError, type ErrorCode, messageOf } from "../../core/base/errors.ts";
import { isDiskFull } from "../../core/base/failure.ts";
import { quote } from "../../core/base/messages.ts";
import type { Logger } from "../../core/platform/logger.ts";

const STATUS_OF: Record<ErrorCode, number> = {
  BadRequest: 400,
  ValidationError: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotFound: 404,
  ResourceInUse: 409,
  InterpreterMissing: 409,
  TooLarge: 413,
  ResourceExhausted: 429,
  InternalError: 500,
  ServiceUnavailable: 503,
};

/** Makes every error and every unknown route answer in the same shape. */
export function answerErrors<E extends Env>(app: Hono<E>, logger: Logger): void {
  app.onError((error) => errorResponse(error, logger));
  app.notFound(({ req }) => {
    const message = `There is no route ${req.method} ${quote(req.path)}`;
    const hint = "Jobs are at /api/v1/orchestrator/jobs; POST a module to /api/v1/run.";
    return errorResponse(new DunlinError("NotFound", message, hint), logger);
  });
}

/** Logs an unexpected error, under the ID that the user is given. */
export function errorBody(thrown: unknown, logger: Logger): ErrorBody {
  const RequestID = crypto.randomUUID();
  const error = toDunlinError(thrown);
  if (error.code === "InternalError") {
    const stack = thrown instanceof Error ? thrown.stack : messageOf(thrown);
    logger.error({ requestId: RequestID, error: stack }, "A request failed");
  }
  return {
    Status: STATUS_OF[error.code],
    Code: error.code,
    Message: error.message,
    Hint: error.hint,
    Line: error.place?.line,
    Column: error.place?.column,
    Retryable: error.retryable,
    Component: "Orchestrator",
    RequestID,
  };
}

export function errorResponse(thrown: unknown, logger: Logger): Response {
  const body = errorBody(thrown, logger);
  const headers = {
    "Content-Type": "application/json",
    ...(body.Retryable && { "Retry-After": "1" }),
    ...(body.Code === "Unauthorized" && { "WWW-Authenticate": "Bearer" }),
  };
  return new Response(`${JSON.stringify(body)}\n`, { status: body.Status, headers });
}

/** Sends an error for a request that never reached the routes. */
export async function refuse(
  response: ServerResponse,
  error: unknown,
  logger: Logger,
): Promise<void> {
  const answer = errorResponse(error, logger);
  const body = await answer.text();
  if (response.headersSent) response.destroy();
  else response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(body);
}

function toDunlinError(error: unknown): DunlinError {
  if (error instanceof DunlinError) return error;
  if (isDiskFull(error)) {
    return new DunlinError(
      "ServiceUnavailable",
      "The orchestrator's disk is full",
      "Free space on the disk of its data directory. It then goes on by itself.",
    );
  }
  const code = codeOf(error);
  if (code === "ECONNRESET" || code === "ERR_STREAM_PREMATURE_CLOSE") {
    return new DunlinError("BadRequest", "The request was cut short", "Send it again.");
  }
  return new DunlinError(
    "InternalError",
    "The orchestrator had an unexpected error",
    "Its log has the details, under this RequestID.",
  );
}
