"""The inspector at `/ui`: plain ES modules and CSS in `static/`, which draw what the admin API returns.

`frame/` signs in, routes and fetches; `pages/` has one module for each address; `parts/` holds what pages are made of.
Every element is built by `frame/dom.js`, so conversation text is only ever text.
"""
