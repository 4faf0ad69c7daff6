export default function ({data}) {
  const before = window.heartgraphDrawn;
  window.heartgraphDrawn = data;
  if (before) {
    if (before.subject !== data.subject) document.querySelector("[data-testid=stMain]")?.scrollTo(0, 0);
    return;
  }
  // Streamlit adds a history entry for each change of the query, and changes the query before it changes the page.
  // Either way Back would find the wrong place, so each page gets one entry, with the place that it last showed.
  const push = history.pushState.bind(history);
  history.pushState = (state, title, url) => {
    if (new URL(url, location.href).pathname === location.pathname) return history.replaceState(state, title, url);
    const left = new URL(location.href);
    left.searchParams.set("place", window.heartgraphDrawn.token);
    history.replaceState(state, title, left);
    push(state, title, url);
  };
}
