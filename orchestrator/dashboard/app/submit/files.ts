import type { DunlinError } from "../../../../core/base/errors.ts";
import { scriptEngineOf } from "../../../../core/model/task/engines/script.ts";
import { checkUploadSize } from "../../../../core/model/uploads.ts";
import { ApiError } from "../state/api-error.ts";
import { type Draft, drafts, openDraft, revised, saveDraft } from "../state/draft.ts";
import { libraries } from "../state/libraries.ts";
import { slotsIn, withStoredReplaced } from "./file-slots.ts";
import { exampleJob, jobFor } from "./templates.ts";

/** A larger file can't be a job, so it is not read. */
const JOB_BYTES_MAX = 8 * 1024 * 1024;

export const isModule = ({ name }: File): boolean => /\.wasm$/i.test(name);

export const mayBeJob = ({ name, size }: File): boolean =>
  /\.(ya?ml|json)$/i.test(name) && size <= JOB_BYTES_MAX;

/** Puts a job file in the editor, and attaches the other files to the draft. */
export async function addFiles(given: File[], shown: Draft): Promise<void> {
  const job = await findJobFile(given, shown.text);
  // The user may have typed while the files were read.
  const draft = drafts.value.current ?? shown;
  const added = given.filter((file) => file !== job?.file);
  const kept = draft.files.filter((file) => !given.some(({ name }) => name === file.name));
  const program = added.find((file) => isModule(file) || scriptEngineOf(file.name));
  const isBlank = draft.text === exampleJob() || draft.text.trim() === "";
  const start = job?.text ?? (program && isBlank ? jobFor(program.name) : draft.text);
  const text = added.reduce((result, { name }) => withStoredReplaced(result, name), start);
  const files = [...kept, ...added];
  if (job) openDraft(revised(draft, { text, files, isTyped: false }));
  else saveDraft(revised(draft, { text, files }));
}

/** Makes an attached file the draft's text. */
export async function openAsJob(file: File, draft: Draft): Promise<void> {
  const files = draft.files.filter((each) => each !== file);
  const text = await readText(file);
  saveDraft({ ...(drafts.value.current ?? draft), files });
  openDraft(revised(draft, { text, files, isTyped: false }));
}

/** Inputs may be YAML or JSON too, so the job is a file that has tasks and is not an input of the draft. */
async function findJobFile(
  files: File[],
  draft: string,
): Promise<{ file: File; text: string } | undefined> {
  const inputs = slotsIn(draft).flatMap(({ upload, likelyNames }) => upload ?? likelyNames);
  for (const file of files.filter((each) => mayBeJob(each) && !inputs.includes(each.name))) {
    // A file that can't be read is attached, and the page then says why.
    const text = await readText(file).catch(() => "");
    if (/\btasks"?\s*:/i.test(text) && /\bengine"?\s*:/i.test(text)) return { file, text };
  }
  return undefined;
}

export async function readText(file: File): Promise<string> {
  const bytes = new Uint8Array(await read(file));
  return withApiError(() => libraries().decodeText(bytes, file.name)).replace(/\r\n?/g, "\n");
}

/** Runs code that is shared with the server, and turns its error into one that a page can show. */
function withApiError<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    const { message, hint } = error as DunlinError;
    throw new ApiError({ Message: message, Hint: hint });
  }
}

/** The API's check gets only the files' names, so it can't find these faults. */
export async function checkFiles(files: File[]): Promise<void> {
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  const subject = files.length === 1 ? `${files[0]?.name}` : "The set of files";
  withApiError(() => checkUploadSize(subject, bytes));
  for (const file of files) {
    const start = new TextDecoder().decode(await read(file, 4));
    if (isModule(file) && start !== "\0asm")
      throw new ApiError({
        Message: `${file.name} is not a WebAssembly module`,
        Hint: "Remove it, or drop the right file.",
      });
  }
}

/** Reads the files into memory first, because a read error inside `fetch` looks like a network error. */
export function copiesOf(files: File[]): Promise<File[]> {
  return Promise.all(files.map(async (file) => new File([await read(file)], file.name)));
}

/** A browser refuses to read a file that has changed since it was chosen. */
function read(file: File, bytesMax = Infinity): Promise<ArrayBuffer> {
  return (file.size > bytesMax ? file.slice(0, bytesMax) : file).arrayBuffer().catch(() => {
    throw new ApiError({
      Message: `${file.name} has changed since you chose it, or can't be read`,
      Hint: "Choose it again. To send a directory, pack it as a .tar.gz.",
    });
  });
}
