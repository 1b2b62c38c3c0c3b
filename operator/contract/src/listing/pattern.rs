//! Which patterns every client can compile.
//!
//! OpenAI refuses lookaround and `\p{…}`, and JavaScript's unicode mode refuses an escape or a
//! bracket that is not needed. So only the syntax that all engines share is let through.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    self, AssertionKind, Ast, ClassSetBinaryOp, ClassSetItem, GroupKind, HexLiteralKind, Literal,
    LiteralKind, SpecialLiteralKind, Visitor,
};

/// The only punctuation that JavaScript's unicode mode lets a backslash stand before.
const ESCAPABLE: &str = r"^$\.*+?()[]{}|/";

pub(super) fn is_portable(pattern: &str) -> bool {
    // This parser itself refuses lookaround and backreferences.
    Parser::new().parse(pattern).is_ok_and(|ast| ast::visit(&ast, SharedSyntax(pattern)).is_ok())
}

struct SharedSyntax<'a>(&'a str);

impl SharedSyntax<'_> {
    fn text(&self, span: &ast::Span) -> &str {
        &self.0[span.start.offset..span.end.offset]
    }
}

impl Visitor for SharedSyntax<'_> {
    type Output = ();
    type Err = ();

    fn finish(self) -> Result<(), ()> {
        Ok(())
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), ()> {
        use AssertionKind::{EndLine, NotWordBoundary, StartLine, WordBoundary};
        require(match ast {
            Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => true,
            Ast::Alternation(_) | Ast::Concat(_) => true,
            Ast::Flags(_) | Ast::ClassUnicode(_) => false,
            Ast::Literal(literal) => is_shared(literal, false),
            Ast::ClassBracketed(class) => !self.text(&class.span).contains("--"),
            Ast::Assertion(assertion) => {
                matches!(assertion.kind, StartLine | EndLine | WordBoundary | NotWordBoundary)
            }
            Ast::Repetition(repetition) => {
                !matches!(*repetition.ast, Ast::Repetition(_) | Ast::Assertion(_))
                    && !self.text(&repetition.op.span).contains(char::is_whitespace)
            }
            Ast::Group(group) => match &group.kind {
                GroupKind::CaptureIndex(_) => true,
                GroupKind::CaptureName { .. } => false,
                GroupKind::NonCapturing(flags) => flags.items.is_empty(),
            },
        })
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        require(match item {
            ClassSetItem::Perl(_) | ClassSetItem::Union(_) => true,
            ClassSetItem::Literal(literal) => is_shared(literal, true),
            ClassSetItem::Range(range) => {
                is_shared(&range.start, true) && is_shared(&range.end, true)
            }
            _ => false,
        })
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), ()> {
        Err(())
    }
}

fn require(condition: bool) -> Result<(), ()> {
    condition.then_some(()).ok_or(())
}

fn is_shared(literal: &Literal, in_class: bool) -> bool {
    match &literal.kind {
        LiteralKind::Verbatim => literal.c != ']' && (in_class || literal.c != '}'),
        LiteralKind::Meta | LiteralKind::Superfluous => {
            ESCAPABLE.contains(literal.c) || (in_class && literal.c == '-')
        }
        LiteralKind::HexFixed(kind) => *kind != HexLiteralKind::UnicodeLong,
        LiteralKind::Special(kind) => *kind != SpecialLiteralKind::Bell,
        LiteralKind::Octal | LiteralKind::HexBrace(_) => false,
    }
}
