"""Reads what the report and the live page show."""


def card(page, title):
    return page.locator(".card", has=page.locator("h3", has_text=title))


def drawn(page, title):
    """For each chart with that title, its datasets' values by label."""
    return (
        card(page, title)
        .locator("canvas")
        .evaluate_all(
            """canvases => canvases.map(canvas => Object.fromEntries(Chart.getChart(canvas)
             .data.datasets.map((set, s) => [set.label ?? s, set.data.map(mark => mark.y)])))"""
        )
    )


def read_by_keys(page, title, *keys):
    """What a chart says once those keys have been pressed on it."""
    for key in keys:
        card(page, title).locator("canvas").press(key)
    return card(page, title).get_by_role("status").text_content()
