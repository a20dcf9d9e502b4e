import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Env, Hono } from "hono";
import { matchedRoutes } from "hono/route";
import { DunlinError } from "../../core/base/errors.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";

const PAGES = [
  "/",
  "/nodes",
  "/nodes/:name",
  "/jobs",
  "/jobs/:id",
  "/query",
  "/queues",
  "/queues/:name",
  "/submit",
];
const ASSETS = {
  "main.js": "text/javascript",
  "lazy.js": "text/javascript",
  "main.css": "text/css",
  "icon.svg": "image/svg+xml",
};

/** The policy stops injected markup from running scripts or calling out, and forbids framing the page. */
const POLICY =
  "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; object-src 'none'";

/** The static files need no token, because the page gets all of its data from the API. */
export function serveDashboard<E extends Env>(app: Hono<E>): void {
  for (const path of PAGES)
    app.get(path, ({ req }) => fileResponse(req.raw, "index.html", "text/html"));
  for (const [name, type] of Object.entries(ASSETS))
    app.get(`/assets/${name}`, ({ req }) => fileResponse(req.raw, name, type));
  // A browser gets the dashboard's own page for an unknown address. Some HTTP libraries ask for HTML
  // by default, so an address under /api always gets JSON.
  app.use(async (c, next) => {
    const wantsPage =
      c.req.method === "GET" &&
      c.req.header("Accept")?.includes("text/html") &&
      !/^\/api(\/|$)/.test(c.req.path) &&
      matchedRoutes(c).every(({ method }) => method === "ALL");
    return wantsPage ? fileResponse(c.req.raw, "index.html", "text/html", 404) : next();
  });
}

async function fileResponse(
  request: Request,
  name: string,
  type: string,
  status = 200,
): Promise<Response> {
  const bytes = await readFile(join(PACKAGE_ROOT, "dist", "dashboard", name)).catch(() => {
    throw new DunlinError("NotFound", "The dashboard has not been built", "Run `npm run build`.");
  });
  const headers = {
    "Content-Type": `${type}; charset=utf-8`,
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
    ETag: `"${sha256(bytes)}"`,
  };
  if (status === 200 && request.headers.get("If-None-Match") === headers.ETag)
    return new Response(null, { status: 304, headers });
  return new Response(new Uint8Array(bytes), { status, headers });
}
