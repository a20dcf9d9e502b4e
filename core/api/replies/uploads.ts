import * as z from "zod";

export const UploadView = z.object({
  SHA256: z.string(),
  Size: z.int(),
  Received: z.int().describe("The offset at which the next bytes are wanted"),
  IsStored: z.boolean().describe("The file is complete, and the namespace's jobs can name it"),
});
export type UploadView = z.infer<typeof UploadView>;

export const JobUploadsReply = z.object({
  Namespace: z.string().describe("The job's namespace, to which its files must be uploaded"),
  Items: z.array(UploadView).describe("Each file that the job names by its digest"),
});
export type JobUploadsReply = z.infer<typeof JobUploadsReply>;
