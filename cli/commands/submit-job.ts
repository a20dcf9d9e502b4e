import type { SubmitReply } from "../../core/api/replies/index.ts";
import { DunlinError } from "../../core/base/errors.ts";
import type { DunlinClient } from "../client/client.ts";
import type { Uploads } from "../client/inputs.ts";
import { uploadProgress } from "../terminal/progress.ts";

/** Submits a job with progress. The fleet's first Python job sets up the interpreter. */
export async function submitJob(
  client: DunlinClient,
  text: string,
  uploads: Uploads,
): Promise<SubmitReply> {
  const submit = (): Promise<SubmitReply> => client.submit(text, uploads, uploadProgress());
  try {
    return await submit();
  } catch (error) {
    if (!(error instanceof DunlinError) || error.code !== "InterpreterMissing") throw error;
    await (await import("./interpreter.ts")).setUpInterpreter(client, error);
    return submit();
  }
}
