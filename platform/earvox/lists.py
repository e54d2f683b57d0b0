"""Lists as users write them, in options, recipes and configs."""


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
