"""Follows material: the long texts that the talk is about, such as a pasted document, a code file or a draft.

catalogue   each piece in a conversation, with its name and its versions
references  which pieces a request points at, in which version, and which are still in use
listing     what became of each piece, for the model's index and for the operator

Material is sent whole or is named as left out. `agent.material` adds what an agent's tools have read and written.
"""
