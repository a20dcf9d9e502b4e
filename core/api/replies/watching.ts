import * as z from "zod";
import { listingOf, time } from "./common.ts";

export const NotificationView = z.object({
  ID: z.string(),
  Type: z.string(),
  Namespace: z.string().describe("* for a notification about the fleet"),
  JobID: z.string().optional(),
  URL: z.string(),
  State: z.enum(["Pending", "Delivered", "GivenUp"]),
  Attempts: z.int(),
  Problem: z.string().optional(),
  CreatedAt: time,
});
export type NotificationView = z.infer<typeof NotificationView>;

export const NotificationListing = listingOf(NotificationView);

export const SigningKey = z.object({ Key: z.string() });

export const Alive = z.object({ Status: z.literal("OK") });

export const Readiness = z.object({
  Status: z.enum(["OK", "NotReady"]),
  Checks: z.object({ Store: z.boolean(), Broker: z.boolean() }),
});

export const VersionReply = z.object({ GitVersion: z.string() });
