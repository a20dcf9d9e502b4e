import type * as z from "zod";
import { FILE_MODE } from "../../base/file-mode.ts";
import { quote } from "../../base/messages.ts";
import { FILE_MEDIA_TYPE, formatDataUrl } from "../../model/task/data-url.ts";
import type { FilesParams, ManagedFile } from "../../model/task/engines/files.ts";
import { isLocal, type Task } from "../../model/task/task.ts";
import { addProblem, boundedList, either, fields, flag, isMap, matching, text } from "./fields.ts";
import { sourceSchema } from "./spec-schema.ts";

const FILES_MAX = 200;

const upload = matching(/\S/, "a path", "Name a file beside the job file.").transform((File) => ({
  Source: { Type: "inline", Params: { File } },
}));

const hostFile = text(1024).transform((path, context) =>
  /^(\/|[A-Za-z]:[\\/])/.test(path) && !/[\\/](\.\.?)?$|[\\/](\.\.?)?[\\/]/.test(path)
    ? path
    : addProblem(
        context,
        `${quote(path)} is not the full path of a file`,
        "Write it with the file's name, like /etc/app/app.conf.",
      ),
);

const managedFile: z.ZodType<ManagedFile> = fields({
  File: either(isMap, fields({ Source: sourceSchema.describe("Where the content is") }), upload)
    .optional()
    .describe("An uploaded file, or a source"),
  Content: text(32_768).optional().describe("The text itself, in place of a File"),
  Absent: flag.optional().describe("Deletes the file, in place of a File"),
  To: hostFile.describe("The file's path on the node, under an --allow-path with :rw"),
  Template: flag
    .optional()
    .describe("Fills in {{ node.name }}, {{ labels.KEY }} and {{ env.NAME }}"),
  // Without its zero, a mode could be the decimal number that JSON has made of it.
  Mode: matching(FILE_MODE, "a mode", 'Write it in quotes with its leading zero, like "0644".')
    .optional()
    .describe("The permissions. By default an existing file keeps its own"),
}).transform(({ File, Content, Absent, To, Template, Mode }, context): ManagedFile => {
  if ([File, Content, Absent || undefined].filter((each) => each !== undefined).length !== 1)
    return addProblem(
      context,
      "needs exactly one of File, Content and Absent",
      "Name a file as File, or write its text as Content. An empty Content counts as none.",
    );
  if (Absent) return { Absent, To };
  if (File && isLocal(File.Source))
    return addProblem(context, "can't come from the node itself", "Upload it.", ["File"]);
  const bytes = new TextEncoder().encode(Content);
  const URL = formatDataUrl({ bytes, mediaType: FILE_MEDIA_TYPE });
  const given = { Source: { Type: "inline", Params: { URL } } };
  return { File: File ?? given, To, Template: Template || undefined, Mode };
});

export const filesParams: z.ZodType<FilesParams> = fields({
  Files: boundedList(managedFile, 1, FILES_MAX).describe("The files to keep in place"),
});

export function checkFiles(task: Task, context: z.RefinementCtx): void {
  const paths = (task.Engine.Params as FilesParams).Files.map(({ To }) => To);
  for (const [index, path] of paths.entries())
    if (paths.indexOf(path) < index)
      addProblem(context, `${quote(path)} is used twice`, "List each file once.", [
        ...["Engine", "Params", "Files"],
        index,
        "To",
      ]);
  const unused = {
    InputSources: task.InputSources.length > 0,
    ResultPaths: task.ResultPaths.length > 0,
    Devices: task.Devices,
    Stdin: task.Stdin,
    Network: task.Network.Type !== "None",
  };
  for (const [field, isSet] of Object.entries(unused))
    if (isSet) addProblem(context, "has no effect on the files engine", "Remove it.", [field]);
}
