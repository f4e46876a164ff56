// Requests to the server. Paths are relative, so the app can be mounted anywhere.

const KEY = `mwr-key ${location.pathname}`;

let key = kept(() => sessionStorage.getItem(KEY)) ?? "";

// A browser can block storage. The key then lasts until the page is loaded again.
function kept(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

export function useKey(value) {
  key = value;
  kept(() => sessionStorage.setItem(KEY, key));
}

export const hasKey = () => Boolean(key);

// `cause` is an HTTP status, or a word for what happened before any reply.
// `retryAfter` has the seconds after which the same request may succeed, if those are known.
export const failure = (cause, message, retryAfter) => Object.assign(new Error(message, { cause }), { retryAfter });

// The header has seconds, or a date.
function secondsIn(retryAfter) {
  if (retryAfter === null) return undefined;
  return Math.max(1, Number(retryAfter) || (Date.parse(retryAfter) - Date.now()) / 1000 || 0);
}

function headers() {
  // A header holds bytes, so the key goes as UTF-8, as it does from a terminal.
  const bytes = new TextEncoder().encode(key);
  return bytes.length ? { Authorization: `Bearer ${String.fromCharCode(...bytes)}` } : {};
}

// The whole reply, whatever its status. `signal` gives it up.
export async function send(path, { body, signal, seconds = 15 } = {}) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), 1000 * seconds);
  try {
    const reply = await fetch(path, {
      method: body ? "POST" : "GET",
      body,
      headers: headers(),
      signal: AbortSignal.any([late.signal, signal ?? late.signal]),
    });
    const [model, retryAfter] = ["MWR-Model", "Retry-After"].map((name) => reply.headers.get(name));
    return { ok: reply.ok, status: reply.status, model, retryAfter, blob: await reply.blob() };
  } catch {
    signal?.throwIfAborted();
    if (late.signal.aborted) throw failure("late", `the server did not answer within ${seconds} seconds`);
    throw failure("down", "the server cannot be reached");
  } finally {
    clearTimeout(timer);
  }
}

export async function contentOf(reply) {
  // A proxy's own errors are not JSON.
  const content = await new Response(reply.blob).json().catch(() => null);
  if (reply.ok && content) return content;
  throw failure(reply.status, content?.detail ?? `the server answered with status ${reply.status}`, secondsIn(reply.retryAfter));
}
