"""How a rewrite spends its room, and when one is worth making. Room is the target less the frame."""

RECENT = 0.12
"""Of the room: the last rounds, kept whole."""
RECENT_ROUNDS, RECENT_AT_MOST = 3, 0.35
"""At least this many rounds are recent, unless they take more than this share."""
WORKING_SET = 0.8
"""Of the room: the most that the working set may ask for."""
WORKING_SET_AT_LEAST = 0.8
"""Of what the working set wants: with less room left than this, too little was staged."""
DIGESTS = 0.05
"""Of the room: all digests together."""
SUMMARIES = 0.35
"""The same for a model's summaries, which say more."""
WHOLE_SUMMARY = 0.12
OPENING = 0.15
"""Of the room: a long first message, which usually states the task, is whole up to here."""
TYPED = 0.75
"""Of the room: past this, the oldest typed text is summarized."""
RESTATED = 0.3
"""Of the room: earlier results, given again in place of references to them."""
PASTE_ENDS = 1_000
"""Characters that an old paste keeps."""

SEGMENT = 0.125
"""Of the ceiling."""
DIGEST = 0.04
"""Of its segment."""
SUMMARY = 0.15
"""Of its segment."""
LOOK_BACK = 3.0
"""Ceilings of history in which the working set is sought."""

PLAN_FROM = 0.5
"""Of the target: segments are queued once the view is this big."""
LEAN_ROOM = 27_000
"""In o200k tokens: the room of a rewrite made after a pause or at a person's message, if the target has more.

Past this size, each further token carried into new work adds more to the bill than it saves in reading again.
"""
LEAN_AT_LEAST = 0.55
"""Of the room: under a high ceiling, such a rewrite still keeps this much."""
COLD_FROM = 1.12
"""Of the lean target: a cold cache is worth a rewrite once the view is this big."""
COLD_GAIN = 0.08
"""Of the view: the least that such a rewrite must free."""
FORESEE_FROM = 0.85
"""Of the ceiling: a whole summary is queued if segment summaries will not do."""
TURN_FROM = 0.92
"""Of the ceiling: rewrite where a person has just spoken, rather than inside the tool loop that follows."""
TURN_PAYS_FROM = 1.85
"""Of the lean target: from here such a rewrite earns back the cache it forfeits within about 15 calls."""
