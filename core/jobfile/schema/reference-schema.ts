import type * as z from "zod";
import { invalid } from "../../base/errors.ts";
import { referenceIn, SECRET_NAME, SECRET_NAME_HINT } from "../../model/task/secret-references.ts";
import { fields, reading, text } from "./fields.ts";

export function checkReference(value: string): string {
  const reference = referenceIn(value);
  if (!reference || SECRET_NAME.test(reference.name)) return value;
  throw invalid(`what follows ${reference.kind}: is not a name`, SECRET_NAME_HINT);
}

/** The value itself, or a reference to it. */
export const valueSchema: z.ZodType<string> = text(32_768).transform(reading(checkReference));

/** A secret must be a reference, since every reader can see the job. The error does not quote the value. */
export const secretSchema: z.ZodType<string> = valueSchema.transform(
  reading((value) => {
    if (referenceIn(value)) return value;
    throw invalid(
      "must not be written into a job",
      "Store it with `dunlin secret set NAME`, and write secret:NAME here.",
    );
  }),
);

/** The text is never quoted back, since it may hold a key. */
function checkCertificates(value: string): string {
  const isPem = value.includes("-----BEGIN CERTIFICATE-----") && !value.includes("PRIVATE KEY");
  if (isPem || referenceIn(value)) return value;
  throw invalid(
    "must be certificates in PEM with no key, or a reference",
    "Store the file with `dunlin secret set NAME < FILE`, and write secret:NAME here.",
  );
}

export const certificatesSchema: z.ZodType<string | undefined> = valueSchema
  .transform(reading(checkCertificates))
  .optional();

export const registryLoginSchema: z.ZodType<{ Username: string; Password: string }> = fields({
  Username: valueSchema.describe("Text, secret:NAME or env:NAME"),
  Password: secretSchema.describe("secret:NAME or env:NAME"),
});
