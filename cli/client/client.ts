import { AdministrationClient } from "./administration-client.ts";

/**
 * A typed client for the orchestrator's API. Its methods are in the files `*-client.ts`, one for each
 * topic. Each topic's class extends the one before: jobs, submissions, results, triggers, queues,
 * nodes, upgrades, watching and administration.
 */
export class DunlinClient extends AdministrationClient {}
