import type * as z from "zod";
import { FILE_MEDIA_TYPE, formatDataUrl } from "../../model/task/data-url.ts";
import { isLocal, type Spec } from "../../model/task/task.ts";
import { addProblem, fields, text } from "./fields.ts";
import { sourceSchema } from "./spec-schema.ts";

/** `File` and `Text` are short for inline sources, and are stored as such. */
export const stdinSchema: z.ZodType<{ Source: Spec }> = fields({
  File: text(1024).optional().describe("The name of a file that is sent with the job"),
  Text: text(32_768).optional().describe("The input itself"),
  Source: sourceSchema.optional().describe("A source of one file, as for an input"),
}).transform(({ File, Text, Source }, context) => {
  if ([File, Text, Source].filter((value) => value !== undefined).length !== 1)
    return addProblem(
      context,
      "needs exactly one of File, Text and Source",
      "Write it like {File: readings.csv} or {Text: hello}.",
    );
  if (Source && isLocal(Source) && Source.Params.ReadWrite)
    return addProblem(context, "standard input is only read", "Leave ReadWrite out.", ["Source"]);
  if (Source) return { Source };
  const Params =
    Text === undefined
      ? { File }
      : {
          URL: formatDataUrl({ bytes: new TextEncoder().encode(Text), mediaType: FILE_MEDIA_TYPE }),
        };
  return { Source: { Type: "inline", Params } };
});
