export interface JobFile {
  file: File;
  text: string;
}

/** No job is larger, and an input need not be read. */
const JOB_BYTES_MAX = 8 * 1024 * 1024;

/** Inputs may be YAML or JSON too. The job is the one with tasks, or else YAML that the draft does not name. */
export async function findJobFile(files: File[], draft: string): Promise<JobFile | undefined> {
  const documents = await Promise.all(
    files
      .filter(({ name, size }) => /\.(ya?ml|json)$/i.test(name) && size <= JOB_BYTES_MAX)
      .map(async (file) => ({ file, text: await readText(file) })),
  );
  return (
    documents.find(({ text }) => /\btasks"?\s*:/i.test(text) && /\bengine"?\s*:/i.test(text)) ??
    documents.find(({ file: { name } }) => /\.ya?ml$/i.test(name) && !draft.includes(name))
  );
}

/** UTF-8, or UTF-16 as PowerShell writes it. */
async function readText(file: File): Promise<string> {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const [first, second] = bytes;
  const encoding =
    first === 0xff || second === 0
      ? "utf-16le"
      : first === 0xfe || first === 0
        ? "utf-16be"
        : "utf-8";
  return new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, "\n");
}
