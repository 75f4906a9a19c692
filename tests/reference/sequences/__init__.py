"""Stories: several policies on one small tree, and the commands that follow one another over some weeks.

`story` draws one, `stage` plays it, `selection` and `properties` say what the manual promises, and `play` joins them.
"""
