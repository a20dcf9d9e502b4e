// Posts the node's name to the URL in its first argument, and prints the reply.
// The task needs the URL's host among its domains, and may have a token in API_TOKEN.

interface Report {
  node: string | undefined;
  time: string;
}

const [url] = process.argv.slice(2);
if (!url) throw new Error("Give the API's URL as an argument");

const report: Report = { node: process.env.DUNLIN_NODE_ID, time: new Date().toISOString() };
const { API_TOKEN } = process.env;
const response = await fetch(url, {
  method: "POST",
  headers: {
    "Content-Type": "application/json",
    ...(API_TOKEN && { Authorization: `Bearer ${API_TOKEN}` }),
  },
  body: JSON.stringify(report),
  signal: AbortSignal.timeout(30_000),
});
console.log(response.status, await response.text());
process.exitCode = response.ok ? 0 : 1;

export {};
