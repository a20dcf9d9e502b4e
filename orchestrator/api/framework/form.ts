import { DunlinError, invalid } from "../../../core/base/errors.ts";

const PARTS_MAX = 1200;

export interface Part {
  field: string;
  /** Present for a file. */
  fileName?: string;
  bytes: Uint8Array;
}

/** The parts of a multipart form, or `undefined` if the body is something else. */
export async function readForm(contentType = "", body: Buffer): Promise<Part[] | undefined> {
  const boundary = /^multipart\/form-data\b.*?boundary="?([^";]+)/i.exec(contentType)?.[1];
  if (boundary === undefined) return undefined;
  checkPartCount(body, `--${boundary}`);

  const headers = { "Content-Type": contentType };
  const form = await new Response(body as Uint8Array<ArrayBuffer>, { headers })
    .formData()
    .catch(() => {
      throw invalid("The multipart form is broken", "With curl, use -F and set no Content-Type.");
    });
  return Promise.all(
    [...form].map(async ([field, value]) =>
      typeof value === "string"
        ? { field, bytes: Buffer.from(value) }
        : { field, fileName: value.name, bytes: new Uint8Array(await value.arrayBuffer()) },
    ),
  );
}

/** The parts are counted first, because a million empty parts would stall the parser. */
function checkPartCount(body: Buffer, delimiter: string): void {
  let count = 0;
  for (let at = body.indexOf(delimiter); at >= 0; at = body.indexOf(delimiter, at + 1)) {
    if (++count <= PARTS_MAX + 1) continue;
    throw new DunlinError(
      "TooLarge",
      `The form has more than ${PARTS_MAX} parts`,
      "Send many files as one tar.gz, with MediaType application/gzip.",
    );
  }
}
