// Requests to the server. Paths are relative, so the app can be mounted anywhere.

let key = "";

export function useKey(value) {
  key = value;
}

export async function request(path, options = {}) {
  let reply;
  try {
    reply = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  } catch {
    throw new Error("the server cannot be reached. Check that it is running, and try again");
  }
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `the server answered with status ${reply.status}`);
  throw Object.assign(error, { status: reply.status });
}
