// An HTTP service that answers with the node's name and a count of its requests.
let requests = 0;

export default {
  fetch(request) {
    const { pathname } = new URL(request.url);
    if (pathname !== "/") return new Response("Not found\n", { status: 404 });
    return Response.json({ node: process.env.DUNLIN_NODE_ID, requests: ++requests });
  },
};
