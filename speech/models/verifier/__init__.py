"""The second stage of waking, which judges a phrase phone by phone."""
