"""The login form in Chromium."""

from playwright.sync_api import expect

from scanwarden.utils.credentials import hash_password


def test_the_login_form_opens_directly_and_leads_to_the_exams(start_service, open_dashboard):
    user = {"name": "reviewer", "password_hash": hash_password("secret"), "role": "reviewer"}
    page = open_dashboard(start_service(http={"users": [user]}))
    assert page.goto("/login").status == 200
    expect(page.get_by_label("Name")).to_be_focused()
    for text, key in (("reviewer", "Tab"), ("secret", "Enter")):
        page.keyboard.type(text)
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    assert page.url.endswith(":" + page.evaluate("location.port") + "/")


def test_without_logins_the_form_leads_to_the_exams(start_service, open_dashboard):
    page = open_dashboard(start_service())
    page.goto("/login")
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()
