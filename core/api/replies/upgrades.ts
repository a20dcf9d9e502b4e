import * as z from "zod";
import { PLATFORMS, TARGET_STATES, UPGRADE_STATES } from "../../model/upgrade.ts";
import { listingOf, nextToken, summaryOf, texts, time } from "./common.ts";

export const PartReply = z.object({ SHA256: z.string(), Size: z.int() });
export type PartReply = z.infer<typeof PartReply>;

export const BundleView = z.object({
  Version: z.string(),
  Platform: z.enum(PLATFORMS),
  NodeVersion: z.string(),
  Program: PartReply,
  Runtime: PartReply,
  Signers: texts.describe("Key IDs. The first is the fleet's"),
  AddedBy: z.string(),
  AddedAt: time,
});
export type BundleView = z.infer<typeof BundleView>;

export const BundleListing = listingOf(BundleView);

export const InstallerReply = z.object({
  Version: z.string(),
  Command: z
    .string()
    .describe("For a device's shell. The flags of `dunlin agent install` follow it"),
});
export type InstallerReply = z.infer<typeof InstallerReply>;

export const UpgradeView = z.object({
  ID: z.int(),
  Version: z.string().optional(),
  Settings: z.record(z.string(), texts).optional().describe("Without passwords"),
  State: z.enum(UPGRADE_STATES),
  PausedBecause: z.string().optional(),
  CreatedBy: z.string(),
  CreatedAt: time,
});
export type UpgradeView = z.infer<typeof UpgradeView>;

export const UpgradeListing = listingOf(UpgradeView);

const targetState = z.enum([...TARGET_STATES, "Offline"]);

export const UpgradeReply = UpgradeView.extend({
  Summary: summaryOf(targetState),
  Items: z.array(z.object({ NodeID: z.string(), State: targetState, Reason: z.string() })),
  NextToken: nextToken,
});
export type UpgradeReply = z.infer<typeof UpgradeReply>;
